import { ALGORITHMS } from "./algorithms.ts";
import { LEDGER } from "./ledger.ts";

/** The 1 is the storage format. Changing a key's name or a state's fields takes a new one, and a migration. */
export const KEY_PREFIX = "edgelimit:1:";

/** Keys outlive their counts by this much, since a Worker's clock may lag or its call be delayed. */
const EXPIRY_MARGIN_MS = 5_000;

/** Lua can pass only so many arguments to one function. */
const MAX_KEYS_PER_READ = 4_000;

/** `cjson.encode` rounds to 14 digits, which would corrupt a large count. */
const ENCODE = /* lua */ `
local NEVER = {}

local function encode(value)
  if type(value) == "number" then return string.format(value < 2 ^ 53 and "%d" or "%.17g", value) end
  if type(value) == "boolean" then return tostring(value) end
  if type(value) == "string" then return cjson.encode(value) end
  if value == NEVER then return "null" end
  local parts = {}
  if value[1] ~= nil or next(value) == nil then
    for index = 1, #value do parts[index] = encode(value[index]) end
    return "[" .. table.concat(parts, ",") .. "]"
  end
  for name, field in pairs(value) do parts[#parts + 1] = encode(name) .. ":" .. encode(field) end
  return "{" .. table.concat(parts, ",") .. "}"
end`;

/**
 * Runs a batch of operations atomically. Upstash bills each command, so there is one read for all the
 * keys and one write for each key that changed.
 *
 * ARGV holds the call, the time, and the end of the present window by meter index. Without the flag on
 * its first line, a script locks the whole database.
 */
export const SCRIPT = /* lua */ `#!lua flags=allow-key-locking
local call, now = cjson.decode(ARGV[1]), tonumber(ARGV[2])
local meters = call[2]
for index, time in ipairs(cjson.decode(ARGV[3])) do meters[index].windowEndMs = time end

local values, expiries = {}, {}
for first = 1, #KEYS, ${MAX_KEYS_PER_READ} do
  local texts = redis.call("MGET", unpack(KEYS, first, math.min(#KEYS, first + ${MAX_KEYS_PER_READ - 1})))
  for index, text in ipairs(texts) do
    if text then values[KEYS[first + index - 1]] = cjson.decode(text) end
  end
end
local function get(key) return values["${KEY_PREFIX}" .. key] end
local function set(key, value, expiry)
  key = "${KEY_PREFIX}" .. key
  values[key], expiries[key] = expiry > now and value or nil, expiry
end
${ENCODE}
${ALGORITHMS}
${LEDGER}

local results = each(call[3], function(operation) return apply(unpack(operation)) end)
for key, expiry in pairs(expiries) do
  if expiry > now then
    redis.call("SET", key, encode(values[key]), "PX", string.format("%d", expiry - now + ${EXPIRY_MARGIN_MS}))
  else
    redis.call("DEL", key)
  end
end
return encode(results)`;

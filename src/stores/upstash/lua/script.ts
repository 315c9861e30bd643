import { ALGORITHMS } from "./algorithms.ts";
import { LEDGER } from "./ledger.ts";

/** The 1 is the storage format. Changing a key's name or a state's fields takes a new one, and a migration. */
export const KEY_PREFIX = "edgelimit:1:";

/** No answer is read after this long. It is within the 30 s for which `waitUntil` keeps a call alive. */
export const LONGEST_CALL_MS = 25_000;

/**
 * Keys outlive their counts by this much. A script decides at the time when it was sent, so it must find
 * every key that counted then, even after the longest call and with a Worker's clock 5 s behind.
 */
export const EXPIRY_MARGIN_MS = LONGEST_CALL_MS + 5_000;

/**
 * The most values given to one `unpack` or `table.concat`. Upstash's Lua appears to be gopher-lua, which
 * puts them all on a stack that by default overflows at a few thousand.
 */
const CHUNK_SIZE = 256;

/** `cjson.encode` rounds to 14 digits, which would corrupt a large count. */
const ENCODE = /* lua */ `
local NEVER = {}

local function join(parts)
  if #parts <= ${CHUNK_SIZE} then return table.concat(parts, ",") end
  local chunks = {}
  for first = 1, #parts, ${CHUNK_SIZE} do
    chunks[#chunks + 1] = table.concat(parts, ",", first, math.min(#parts, first + ${CHUNK_SIZE - 1}))
  end
  return join(chunks)
end

local function encode(value)
  if type(value) == "number" then return string.format(value < 2 ^ 53 and "%d" or "%.17g", value) end
  if type(value) == "boolean" then return tostring(value) end
  if type(value) == "string" then return cjson.encode(value) end
  if value == NEVER then return "null" end
  local parts = {}
  if value[1] ~= nil or next(value) == nil then
    for index = 1, #value do parts[index] = encode(value[index]) end
    return "[" .. join(parts) .. "]"
  end
  for name, field in pairs(value) do parts[#parts + 1] = encode(name) .. ":" .. encode(field) end
  return "{" .. join(parts) .. "}"
end`;

/**
 * Runs a batch of operations atomically. Upstash bills each command, so there is one read for each
 * chunk of keys and one write for each key that changed.
 *
 * ARGV holds the call, the time, and the end of the present window by meter index. Without the flag on
 * its first line, a script locks the whole database.
 */
export const SCRIPT = /* lua */ `#!lua flags=allow-key-locking
local call, now = cjson.decode(ARGV[1]), tonumber(ARGV[2])
local meters = call[2]
for index, time in ipairs(cjson.decode(ARGV[3])) do meters[index].windowEndMs = time end

local values, expiries = {}, {}
for first = 1, #KEYS, ${CHUNK_SIZE} do
  local texts = redis.call("MGET", unpack(KEYS, first, math.min(#KEYS, first + ${CHUNK_SIZE - 1})))
  for index, text in ipairs(texts) do
    if text then values[KEYS[first + index - 1]] = cjson.decode(text) end
  end
end
local function get(key) return values["${KEY_PREFIX}" .. key] end
local function set(key, value, expiry)
  key = "${KEY_PREFIX}" .. key
  values[key], expiries[key] = value, expiry
end
${ENCODE}
${ALGORITHMS}
${LEDGER}

local results = each(call[3], function(operation) return apply(unpack(operation)) end)
for key, expiry in pairs(expiries) do
  if values[key] then
    redis.call("SET", key, encode(values[key]), "PX", string.format("%d", expiry - now + ${EXPIRY_MARGIN_MS}))
  else
    redis.call("DEL", key)
  end
end
return encode(results)`;

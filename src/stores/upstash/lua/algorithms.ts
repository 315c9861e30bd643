import { LEASE_LIFE_MS } from "../../../algorithms/algorithm.ts";
import { LEASE_MARGIN_MS, STEPS_PER_LIFE } from "../../../algorithms/bucket-leases.ts";
import { MAX_LOW_MARKS } from "../../../algorithms/low-marks.ts";
import { MAX_LOG_LIMIT } from "../../../algorithms/sliding-log.ts";
import { COLD_DIVISOR } from "../../../algorithms/warmup.ts";
import { MAX_TIMES_PER_WINDOW } from "../../../algorithms/window-times.ts";

// Each mirrors the module of the same name in src/algorithms, which explains it. They change a state in
// place, and do their arithmetic in the same order, so that both round alike.

const SLIDING_WINDOW = /* lua */ `
local function window_index(time, m) return floor(time / m.windowMs) end
local function left_in_window(s, m) return m.windowMs - math.fmod(s.atMs, m.windowMs) end

local counters = {
  advance = function(s, m, time)
    if not s then return { atMs = time, previous = 0, current = 0 } end
    local turns = window_index(time, m) - window_index(s.atMs, m)
    if turns == 0 then return { atMs = time, previous = s.previous, current = s.current } end
    return { atMs = time, previous = turns == 1 and s.current or 0, current = 0 }
  end,
  remaining = function(s, m) return m.limit - s.current - ceil(s.previous * left_in_window(s, m) / m.windowMs) end,
  wait = function(s, m, cost)
    local left, room = left_in_window(s, m), m.limit - s.current - cost
    if room < 0 then return left + m.windowMs - floor((m.limit - cost) * m.windowMs / s.current) end
    if s.previous <= room then return 0 end
    return max(0, left - floor(room * m.windowMs / s.previous))
  end,
  reset = function(s, m)
    if s.current > 0 then return left_in_window(s, m) + m.windowMs end
    return s.previous > 0 and left_in_window(s, m) or 0
  end,
  charge = function(s, m, cost) s.current = s.current + cost end,
  refund = function(s, m, amount, stamp)
    local turns = window_index(s.atMs, m) - window_index(stamp, m)
    if turns == 0 then s.current = max(0, s.current - amount) end
    if turns == 1 then s.previous = max(0, s.previous - amount) end
  end,
}

local exact = with_times(counters)
local sliding_window = { retention = function(s, m) return m.keepsTimes and counters.reset(s, m) end }
for name, by_formula in pairs(counters) do
  sliding_window[name] = function(s, m, ...) return (m.keepsTimes and exact[name] or by_formula)(s, m, ...) end
end
algorithms["sliding-window"] = sliding_window`;

const WINDOW_TIMES = /* lua */ `
local function window_start(time, m) return time - math.fmod(time, m.windowMs) end

local function times_between(s, first, last)
  local times = {}
  for _, entry in ipairs(s.times or {}) do
    if entry[1] >= first and entry[1] <= last then times[#times + 1] = entry end
  end
  return times
end

local function joined(earlier, later)
  for _, entry in ipairs(later) do earlier[#earlier + 1] = entry end
  return earlier
end

local function with_cost(times, time, cost)
  local newest = times[#times]
  if newest and newest[1] == time then
    times[#times] = { time, newest[2] + cost }
    return times
  end
  if #times >= ${MAX_TIMES_PER_WINDOW} then
    local oldest = table.remove(times, 1)
    times[1] = { times[1][1], oldest[2] + times[1][2] }
  end
  times[#times + 1] = { time, cost }
  return times
end

local function times_for_count(stored, m, start, count)
  if count == 0 then return {} end
  local last = min(stored.atMs, start + m.windowMs - 1)
  local times = times_between(stored, start, last)
  local untimed = count - total_cost(times)
  if untimed < 0 then return { { last, count } } end
  return untimed > 0 and with_cost(times, last, untimed) or times
end

local function log_of(s, m)
  local entries = times_between(s, s.atMs - m.windowMs + 1, s.atMs)
  return { atMs = s.atMs, used = total_cost(entries), entries = entries }
end

local function with_times(counters)
  local log = algorithms["sliding-log"]
  return {
    advance = function(stored, m, time)
      local s, start = counters.advance(stored, m, time), window_start(time, m)
      if not stored or stored.previous + stored.current == 0 then return s end
      local previous = times_for_count(stored, m, start - m.windowMs, s.previous)
      s.times = joined(previous, times_for_count(stored, m, start, s.current))
      return s
    end,
    remaining = function(s, m) return log.remaining(log_of(s, m), m) end,
    wait = function(s, m, cost) return log.wait(log_of(s, m), m, cost) end,
    reset = function(s, m) return log.reset(log_of(s, m), m) end,
    charge = function(s, m, cost)
      local start = window_start(s.atMs, m)
      s.times = joined(times_between(s, 0, start - 1), with_cost(times_between(s, start, s.atMs), s.atMs, cost))
      counters.charge(s, m, cost)
    end,
    refund = function(s, m, amount, stamp)
      for index, entry in ipairs(s.times or {}) do
        if entry[1] >= stamp then
          if window_start(entry[1], m) > stamp then return end
          counters.refund(s, m, min(amount, entry[2]), stamp)
          if amount < entry[2] then s.times[index] = { entry[1], entry[2] - amount } else table.remove(s.times, index) end
          return
        end
      end
    end,
  }
end`;

const SLIDING_LOG = /* lua */ `
local function total_cost(entries)
  local sum = 0
  for _, entry in ipairs(entries) do sum = sum + entry[2] end
  return sum
end

algorithms["sliding-log"] = {
  advance = function(s, m, time)
    if not s then return { atMs = time, used = 0, entries = {} } end
    local first = 1
    while s.entries[first] and s.entries[first][1] + m.windowMs <= time do first = first + 1 end
    if first == 1 and s.entries[1] then return { atMs = time, used = s.used, entries = s.entries } end
    local entries = {}
    for index = first, #s.entries do entries[index - first + 1] = s.entries[index] end
    return { atMs = time, used = total_cost(entries), entries = entries }
  end,
  remaining = function(s, m) return m.limit - s.used end,
  wait = function(s, m, cost)
    local room = m.limit - cost
    if s.used <= room then return 0 end
    for index = #s.entries, 1, -1 do
      room = room - s.entries[index][2]
      if room < 0 then return s.entries[index][1] + m.windowMs - s.atMs end
    end
    return 0
  end,
  reset = function(s, m)
    local newest = s.entries[#s.entries]
    return newest and newest[1] + m.windowMs - s.atMs or 0
  end,
  charge = function(s, m, cost)
    local length, newest = #s.entries, s.entries[#s.entries]
    s.used = s.used + cost
    if newest and (newest[1] == s.atMs or length >= ${MAX_LOG_LIMIT}) then
      s.entries[length] = { s.atMs, newest[2] + cost }
    else
      s.entries[length + 1] = { s.atMs, cost }
    end
  end,
  refund = function(s, m, amount, stamp)
    for index = #s.entries, 1, -1 do
      local entry = s.entries[index]
      if entry[1] == stamp then
        entry[2] = max(0, entry[2] - amount)
        if entry[2] == 0 then table.remove(s.entries, index) end
        s.used = total_cost(s.entries)
        return
      end
    end
  end,
}`;

const FIXED_WINDOW = /* lua */ `
algorithms["fixed-window"] = {
  advance = function(s, m, time)
    -- A late script brings the end of a window that the counter has already left.
    if s and time < s.endMs and (s.used > 0 or m.windowEndMs <= time) then
      return { atMs = time, endMs = s.endMs, used = s.used }
    end
    return { atMs = time, endMs = m.windowEndMs, used = 0 }
  end,
  remaining = function(s, m) return m.limit - s.used end,
  wait = function(s, m, cost) return s.used + cost <= m.limit and 0 or s.endMs - s.atMs end,
  reset = function(s) return s.used > 0 and s.endMs - s.atMs or 0 end,
  charge = function(s, m, cost) s.used = s.used + cost end,
  refund = function(s, m, amount, stamp)
    if stamp == s.endMs then s.used = max(0, s.used - amount) end
  end,
  stamp = function(s) return s.endMs end,
}`;

const WARMUP = /* lua */ `
local function refilled_by(age, m) return floor(m.limit * (age + age * age / m.warmupMs) / ${COLD_DIVISOR}) end

local function refill(m, age, span)
  local warming = min(span, (m.warmupMs or 0) - age)
  if warming <= 0 then return span * m.limit end
  return refilled_by(age + warming, m) - refilled_by(age, m) + (span - warming) * m.limit
end

local function refill_time(m, age, amount)
  if amount <= 0 then return 0 end
  local low, high = 0, max(0, (m.warmupMs or 0) - age)
  local after_warming = amount - refill(m, age, high)
  if after_warming > 0 then return high + ceil(after_warming / m.limit) end
  while high - low > 1 do
    local middle = floor((low + high) / 2)
    if refill(m, age, middle) >= amount then high = middle else low = middle end
  end
  return high
end`;

const LOW_MARKS = /* lua */ `
local function with_mark(marks, time, deficit)
  local last = marks[#marks]
  if last and last[1] == time and last[2] <= deficit then return marks end
  local kept = {}
  for _, mark in ipairs(marks) do
    if mark[2] < deficit then kept[#kept + 1] = mark end
  end
  kept[#kept + 1] = { time, deficit }
  if #kept <= ${MAX_LOW_MARKS} then return kept end
  local nearest = 1
  for index = 2, #kept - 1 do
    if kept[index + 1][2] - kept[index][2] < kept[nearest + 1][2] - kept[nearest][2] then nearest = index end
  end
  local earlier = table.remove(kept, nearest)
  kept[nearest] = { kept[nearest][1], min(earlier[2], kept[nearest][2]) }
  return kept
end`;

const TOKEN_BUCKET = /* lua */ `
local function until_deficit(s, m, deficit) return refill_time(m, s.atMs - s.startMs, s.deficit - deficit) end

local function withheld(s, m)
  if s.startMs > 0 or not m.warmupMs then return 0 end
  return capacity(m) - ceil(capacity(m) / ${COLD_DIVISOR})
end

local bucket = {
  advance = function(s, m, time)
    if not s or s.startMs == 0 or time - s.atMs >= until_deficit(s, m, 0) + (m.warmupMs or 0) then
      return { atMs = time, deficit = 0, startMs = 0, marks = {} }
    end
    local deficit = max(0, s.deficit - refill(m, s.atMs - s.startMs, time - s.atMs))
    return { atMs = time, deficit = deficit, startMs = s.startMs, marks = s.marks }
  end,
  remaining = function(s, m) return capacity(m) - withheld(s, m) - ceil(s.deficit / m.windowMs) end,
  wait = function(s, m, cost) return until_deficit(s, m, (capacity(m) - cost) * m.windowMs) end,
  reset = function(s, m) return until_deficit(s, m, 0) end,
  charge = function(s, m, cost)
    local taken = max(cost, min(capacity(m), cost + withheld(s, m)))
    local allowed = capacity(m) - withheld(s, m)
    if allowed < min(cost, capacity(m)) then s.marks = { { s.atMs + 1, allowed * m.windowMs } }
    else s.marks = with_mark(s.marks, s.atMs, s.deficit) end
    s.deficit = s.deficit + taken * m.windowMs
    if s.startMs == 0 then s.startMs = s.atMs end
  end,
  refund = function(s, m, amount, stamp)
    local returned = min(amount * m.windowMs, s.deficit)
    for _, mark in ipairs(s.marks) do
      if mark[1] > stamp then returned = min(returned, mark[2]) end
    end
    for _, mark in ipairs(s.marks) do
      if mark[1] > stamp then mark[2] = mark[2] - returned end
    end
    s.deficit = s.deficit - returned
  end,
}`;

const WINDOW_LEASES = /* lua */ `
local function with_window_leases(window, left)
  window.life = function(s, m) return min(${LEASE_LIFE_MS}, left(s, m)) end
  window.left = left
  window.lend = function(s, m, amount)
    window.charge(s, m, amount)
    return window.stamp and window.stamp(s) or s.atMs
  end
  window.end_lease = function(s, m, amount, unused, stamp) window.refund(s, m, unused, stamp) end
end
with_window_leases(algorithms["sliding-window"], left_in_window)
with_window_leases(algorithms["fixed-window"], function(s) return s.endMs - s.atMs end)`;

const BUCKET_LEASES = /* lua */ `
local function lent(s)
  local sum = 0
  for _, out in ipairs(s.leases or {}) do sum = sum + out[2] end
  return sum
end

local function advance_lending(s, m, time)
  local still_out = {}
  for _, out in ipairs(s and s.leases or {}) do
    if out[1] <= time then
      s = bucket.advance(s, m, out[1])
      bucket.charge(s, m, out[2])
    else
      still_out[#still_out + 1] = out
    end
  end
  s = bucket.advance(s, m, time)
  s.leases = still_out[1] and still_out
  return s
end

local function after_leases(s, m, ask, cost)
  if not s.leases then return ask(s, m, cost) end
  local last = s.leases[#s.leases][1]
  return last - s.atMs + ask(advance_lending(s, m, last), m, cost)
end

algorithms["token-bucket"] = {
  advance = advance_lending,
  remaining = function(s, m) return bucket.remaining(s, m) - lent(s) end,
  reset = function(s, m) return after_leases(s, m, bucket.reset) end,
  charge = bucket.charge,
  refund = bucket.refund,
  wait = function(s, m, cost)
    if cost + lent(s) <= capacity(m) then return bucket.wait(s, m, cost + lent(s)) end
    return after_leases(s, m, bucket.wait, cost)
  end,
  life = function() return ${LEASE_LIFE_MS} end,
  room = function(s, m) return max(0, floor((capacity(m) * 0.75 - lent(s)) / 8)) end,
  lend = function(s, m, amount, life)
    local step = ceil(life / ${STEPS_PER_LIFE})
    local stamp = ceil((s.atMs + life + ${LEASE_MARGIN_MS}) / step) * step
    s.leases = s.leases or {}
    local place = #s.leases
    while place > 0 and s.leases[place][1] > stamp do place = place - 1 end
    local before = s.leases[place]
    if before and before[1] == stamp then before[2] = before[2] + amount
    else table.insert(s.leases, place + 1, { stamp, amount }) end
    return stamp
  end,
  end_lease = function(s, m, amount, unused, stamp)
    for index, out in ipairs(s.leases or {}) do
      if out[1] == stamp and out[2] >= amount then
        out[2] = out[2] - amount
        if out[2] == 0 then table.remove(s.leases, index) end
        s.leases = s.leases[1] and s.leases
        if amount > unused then bucket.charge(s, m, amount - unused) end
        return
      end
    end
  end,
}`;

export const ALGORITHMS = /* lua */ `
local floor, ceil, min, max = math.floor, math.ceil, math.min, math.max
local function capacity(m) return m.burst or m.limit end
local algorithms = {}
${[SLIDING_LOG, WINDOW_TIMES, SLIDING_WINDOW, FIXED_WINDOW, WARMUP, LOW_MARKS, TOKEN_BUCKET, WINDOW_LEASES, BUCKET_LEASES].join("\n")}`;

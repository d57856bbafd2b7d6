-- What comes first in each script of a restore that has begun; see target.py.
--
-- ARGV[2]  the mark that it expects
-- ARGV[3]  the mark to leave
-- Returns  1, or nil if the mark is another

if restoring ~= ARGV[2] then return false end

local function leave_mark()
  call('HSET', counters, 'restoring', ARGV[3])
  return true
end

local function micros(seconds)
  return math.floor(seconds * 1e6 + 0.5)
end

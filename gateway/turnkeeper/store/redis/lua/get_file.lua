-- Read a file.
--
-- ARGV[2]  owner
-- ARGV[3]  digest
-- ARGV[4]  only for a piece of it: how many bytes to skip
-- ARGV[5]  and the most to read
-- Returns  the bytes, raw, or nil

local data = not files.expired(ARGV[2]) and call('HGET', files.key(ARGV[2]), ARGV[3])
if data and ARGV[4] then return string.sub(data, ARGV[4] + 1, ARGV[4] + ARGV[5]) end
return data

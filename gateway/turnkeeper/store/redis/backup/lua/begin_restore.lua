-- Mark the namespace as being restored, unless a gateway is running.
--
-- ARGV[2]  the mark
-- Returns  1, or nil

if not restoring and call('ZCOUNT', leases.key, now + 1, '+inf') > 0 then return false end

call('ZREM', KEYS[2], '') -- A deletion, after which a full Redis allows the rest.
call('HSET', counters, 'restoring', ARGV[2], 'file_bytes', 0)
-- The first release knows no mark, but neither joins nor writes while this key has the wrong type.
call('DEL', leases.key)
call('HSET', leases.key, 'restoring', '')
return true

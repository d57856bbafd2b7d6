-- Write one file of a backup. It follows restoring.lua.
--
-- ARGV[4]  JSON: [owner, digest, expires_at, is_recorded]
-- ARGV[5]  the bytes, raw

local owner, digest, expires_at, is_recorded = unpack(cjson.decode(ARGV[4]))

call('HSET', files.key(owner), digest, ARGV[5])
call('HINCRBY', files.sizes, owner, #ARGV[5])
call('HINCRBY', counters, 'file_bytes', #ARGV[5])
if given(expires_at) then
  call('ZADD', is_recorded and files.closed or files.unrecorded, micros(expires_at), owner)
end
return leave_mark()

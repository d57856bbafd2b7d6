-- Delete keys. It follows restoring.lua, and works on a full Redis.
--
-- ARGV[4..]  keys, without the namespace

for i = 4, #ARGV do call('UNLINK', prefix .. ARGV[i]) end
return leave_mark()

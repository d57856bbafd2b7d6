-- Keep pieces of a script's arguments until it runs; see staging.py.
--
-- ARGV[2]    the list's key
-- ARGV[3]    seconds to keep it
-- ARGV[4..]  pieces

call_with_all('RPUSH', ARGV[2], { unpack(ARGV, 4) })
call('PEXPIREAT', ARGV[2], digits(host_clock / 1000 + ARGV[3] * 1000))

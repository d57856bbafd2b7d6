-- Read a session without claiming it.
--
-- ARGV[2]  the session
-- Returns  {record or nil, inbox}

return { call('HGET', sessions.key(ARGV[2]), 'record'), sessions.mail_past(ARGV[2], 0) }

-- Read sessions, each together with its open messages. It follows reading.lua.
--
-- ARGV[2..]  JSON: [a session, the keys of more messages to read with it]
-- Returns    for the first few, {session or nil, a list of {message, files}}

-- When it is due, or else when it expires. An owned one is due as if its owner's lease had ended.
local function standing(name, owner, has_work)
  local index = owner and prefix .. 'owned:' .. owner or sessions.due_key(name)
  local due_at = tonumber(call('ZSCORE', index, name)) or (owner or has_work) and now
  if due_at then return due_at, false end
  local left = call('PTTL', sessions.key(name))
  return false, left >= 0 and now + left * 1000 or after(settings.retention)
end

-- {due_at, expires_at, abandoned, revision, record, held, latest_mail, inbox, history, checkpoint}
local function read_session(name, keys)
  local latest_mail, owner, abandoned, revision, record, held, checkpoint =
    unpack(weighed(call('HMGET', sessions.key(name), 'latest_mail', 'owner', 'abandoned',
      'revision', 'record', 'held', 'checkpoint')))
  if not latest_mail then return false end
  owner, held = owner ~= '' and owner, held and cjson.decode(held) or {}
  local inbox = sessions.mail_past(name, 0)
  for _, key in ipairs(held) do keys[#keys + 1] = key end
  for _, mail in ipairs(inbox) do keys[#keys + 1] = mail[2] end
  local due_at, expires_at = standing(name, owner, #held + #inbox > 0)
  local history = weighed(call('LRANGE', prefix .. 'history:' .. name, 0, -1))
  return { due_at, expires_at, (owner or abandoned == '1') and 1, tonumber(revision) or 0, record,
    held, tonumber(latest_mail), inbox, history, checkpoint }
end

return read_each(function(wanted)
  local name, keys = unpack(cjson.decode(wanted))
  local session, found, is_read = read_session(name, keys), {}, {}
  for _, key in ipairs(keys) do
    local message = not is_read[key] and read_message(key)
    if message then found[#found + 1] = { message, read_files(key) } end
    is_read[key] = true
  end
  return { session, found }
end)

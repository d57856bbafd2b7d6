-- Write records of a backup, other than files. It follows restoring.lua.
--
-- ARGV[4]  JSON: a list of records, each its kind and then its fields, as in records.py
-- ARGV[5]  JSON: the sessions of messages, by their keys

local session_of, write = cjson.decode(ARGV[5]), {}

local function write_steps(key, steps, cost)
  for _, step in ipairs(steps) do
    call('HSET', prefix .. 'steps:' .. key, step[1], step[2])
    if given(step[3]) then call('HSET', prefix .. 'step-bodies:' .. key, step[1], step[3]) end
  end
  if cost ~= 0 then call('HSET', messages.key(key), 'step_cost', digits(cost)) end
end

function write.message(key, number, body, entries, tags, duplicates, label, labelled_at, expires_at,
                       files_expire_at, steps, step_cost, replaces)
  if replaces then
    messages.delete(key)
    files.drop(key)
  end
  local record = messages.key(key)
  call('HSET', record, 'body', body, 'tags', cjson.encode(tags), 'duplicates', duplicates,
    'session', session_of[key] or '')
  messages.append({ key = key }, entries)
  -- A number is below any time, so whatever is recorded later comes after it.
  for _, tag in ipairs(tags) do call('ZADD', prefix .. 'tag:' .. tag, number, key) end
  if given(label) then
    call('HSET', record, 'label', label)
    call('ZADD', prefix .. 'label:' .. label, micros(labelled_at), key)
  end
  if given(expires_at) then
    expires_at = micros(expires_at)
    call('HSET', record, 'expires_at', expires_at, 'files_expire_at', micros(files_expire_at))
    call('ZADD', messages.closed, expires_at, key)
    if given(label) then call('ZADD', prefix .. 'closed-label:' .. label, expires_at, key) end
  end
  write_steps(key, steps, step_cost)
end

function write.session(name, due_at, expires_at, abandoned, revision, record, held, latest_mail,
                       inbox, history, checkpoint)
  local key = sessions.key(name)
  call('HSET', key, 'owner', '', 'token', '', 'abandoned', abandoned and '1' or '0',
    'revision', revision, 'latest_mail', latest_mail)
  if given(record) then call('HSET', key, 'record', record, 'held', cjson.encode(held)) end
  if given(checkpoint) then call('HSET', key, 'checkpoint', checkpoint) end
  for _, mail in ipairs(inbox) do
    call('HSET', key, 'mail:' .. mail[2], mail[3])
    call('ZADD', prefix .. 'inbox:' .. name, mail[1], mail[2])
  end
  call_with_all('RPUSH', prefix .. 'history:' .. name, history)
  if given(due_at) then
    call('ZADD', sessions.due_key(name), micros(due_at), name)
  else
    call('PEXPIREAT', key, digits(expires_at * 1000))
    call('PEXPIREAT', prefix .. 'history:' .. name, digits(expires_at * 1000))
  end
end

function write.state(space, key, value, expires_at)
  call('HSET', state.key(space), key, value)
  if given(expires_at) then
    call('ZADD', state.expiring, micros(expires_at), state_member(space, key))
  end
end

write['set-aside'] = function(name, record)
  call('HSET', prefix .. 'set-aside', name, record)
end

function write.clock(time)
  now = math.max(now, micros(time))
  note_clock()
  call('HSET', counters, 'tokens', digits(now))
end

leave_mark() -- First, since it is a write that a full Redis refuses.
for _, record in ipairs(cjson.decode(ARGV[4])) do write[record[1]](unpack(record, 2)) end
return true

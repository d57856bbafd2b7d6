-- Write to a session, if the token and the revision hold. Called by write.lua.
--
-- request  a Commit
-- Returns  {released, mail}, or nil if it is fenced

local function extend(list, ...)
  for _, value in ipairs({ ... }) do list[#list + 1] = value end
end

local function drop_bodies(name, keys)
  local fields = {}
  for i, key in ipairs(keys) do fields[i] = 'mail:' .. key end
  call_with_all('HDEL', sessions.key(name), fields)
end

local function set_aside(name, revision)
  local record = call('HGET', sessions.key(name), 'record')
  if record then call('HSET', prefix .. 'set-aside', name .. '@' .. digits(revision), record) end
end

local function apply_update(update, session)
  local message = messages.load(update.key)
  if not message and given(update.body) then
    message = messages.create(update.key, update.body, update.tags, session)
  end
  if not message then return end
  messages.append(message, update.entries)
  if update.relabel then
    messages.relabel(message, update.label, update.closed, update.keep_files)
  end
end

local function write_steps(request)
  for _, step in ipairs(request.steps) do
    if messages.load(step.message) then
      call('HSET', prefix .. 'step-bodies:' .. step.message, step.key, step.body)
      call('HSET', prefix .. 'steps:' .. step.message, step.key, step.head)
    end
  end
  for _, key in ipairs(request.spent) do call('UNLINK', prefix .. 'step-bodies:' .. key) end
end

local function write_history(request)
  local key = prefix .. 'history:' .. request.session
  if request.clear_history then
    call('DEL', key)
    call('HDEL', sessions.key(request.session), 'checkpoint')
  end
  if given(request.checkpoint) then
    call('HSET', sessions.key(request.session), 'checkpoint', request.checkpoint)
  end
  if #request.history > 0 and settings.history_entries > 0 then
    if call_with_all('RPUSH', key, request.history) > settings.history_entries then
      call('LTRIM', key, -settings.history_entries, -1)
    end
  end
end

-- Where a released session waits: among those that are due, or for its expiry.
local function put_away(name, owner, due_at)
  if given(due_at) then
    call('ZADD', sessions.due_key(name), math.floor(due_at * 1e6), name)
    if due_at * 1e6 <= now then wake_replicas() end
  elseif call('EXISTS', prefix .. 'inbox:' .. name) == 1 then
    call('ZADD', sessions.due_key(name), tick(), name)
  else
    local expires_at = digits(after(settings.retention) / 1000)
    call('PEXPIREAT', sessions.key(name), expires_at)
    call('PEXPIREAT', prefix .. 'history:' .. name, expires_at)
  end
  call('ZREM', prefix .. 'owned:' .. owner, name)
end

local function read_mail(request, owner, latest_mail, last_read)
  if latest_mail ~= last_read then call('SREM', prefix .. 'unread:' .. owner, request.session) end
  if tonumber(latest_mail) <= request.seen then return {} end
  local is_consumed, unseen = {}, {}
  for _, key in ipairs(request.consumed) do is_consumed[key] = true end
  for _, mail in ipairs(sessions.mail_past(request.session, request.seen)) do
    if not is_consumed[mail[2]] then unseen[#unseen + 1] = mail end
  end
  return unseen
end

local function commit(request)
  local name, key = request.session, sessions.key(request.session)
  local owner, token, revision, latest_mail, commit_token, commit_released, last_read =
    unpack(call('HMGET', key, 'owner', 'token', 'revision', 'latest_mail', 'commit_token',
      'commit_released', 'read_mail'))
  if not latest_mail then -- Erased, unless it is still listed: then evicted or deleted.
    local owned = prefix .. 'owned:' .. (string.match(request.token, '^(.*):') or '')
    if call('ZSCORE', owned, name) then repairs.session(name) end
    return false
  end
  revision = tonumber(revision) or 0
  local token_holds = token ~= '' and token == request.token

  if commit_token == request.token and revision == request.revision + 1 then
    if commit_released == '1' then return { true, {} } end
    return token_holds and { false, read_mail(request, owner, latest_mail) }
  end
  if not token_holds or revision ~= request.revision then return false end

  if request.set_aside then set_aside(name, revision) end
  local mail = read_mail(request, owner, latest_mail, last_read)
  for _, update in ipairs(request.updates) do apply_update(update, name) end
  write_steps(request)
  write_history(request)

  call_with_all('ZREM', prefix .. 'inbox:' .. name, request.consumed)
  local released = request.release and #mail == 0
  local fields = { 'revision', revision + 1, 'commit_token', token, 'read_mail', latest_mail,
    'commit_released', released and '1' or '0' }
  if given(request.record) then
    extend(fields, 'record', request.record, 'held', cjson.encode(request.held), 'abandoned', '0')
  end
  if released then
    put_away(name, owner, request.due_at)
    extend(fields, 'owner', '', 'token', '')
  end
  call('HSET', key, unpack(fields))
  drop_bodies(name, request.consumed)
  return { released, mail }
end

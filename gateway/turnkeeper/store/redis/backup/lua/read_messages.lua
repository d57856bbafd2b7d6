-- Read message records whole, and list their files. It follows reading.lua.
--
-- ARGV[2..]  keys
-- Returns    for the first few, {message, files}

return read_each(function(key) return { read_message(key), read_files(key) } end)

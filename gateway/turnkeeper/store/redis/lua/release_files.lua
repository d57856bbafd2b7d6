-- Count the files of messages that were never recorded as those of closed ones.
--
-- ARGV[2..]  owners

for i = 2, #ARGV do
  if call('ZSCORE', files.unrecorded, ARGV[i]) then
    files.follow(ARGV[i], after(settings.released_files))
  end
end

"""The records, one topic a file. A file is named as that of its rules, and is loaded with it."""

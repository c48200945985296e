"""The `conspec` command, which only parses arguments and prints."""

"""Views for a terminal. Text from a server is only ever added as `Text`, so it cannot carry markup."""

"""Tasks that come with a policy, a backup and a value or barrier of their own."""

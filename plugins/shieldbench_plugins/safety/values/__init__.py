"""Policy evaluation: values of a backup policy, fitted on the states that a filter meets."""

"""What filters rest on: values, barriers, reachable sets and critics."""

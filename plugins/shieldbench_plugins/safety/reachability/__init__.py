"""Hamilton-Jacobi reachability on a grid."""

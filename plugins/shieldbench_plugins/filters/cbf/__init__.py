"""The programs behind `cbf_qp` and `cvar_barrier`."""

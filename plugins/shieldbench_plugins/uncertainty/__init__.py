"""Plants and beliefs."""

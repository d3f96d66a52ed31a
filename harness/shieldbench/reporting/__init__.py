"""From stored products to tables, figures and MLflow runs."""

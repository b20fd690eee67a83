"""fivegate's own database: connections, tables and migrations."""

"""What needs to know where features lie: clusters and the searchlight."""

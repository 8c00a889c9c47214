"""Results, maps, clusters, figures, the report and the saved folder."""

"""Ways to start or reach a cluster. Each hands back a client."""

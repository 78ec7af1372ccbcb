"""From a panel to a plan and its windows."""

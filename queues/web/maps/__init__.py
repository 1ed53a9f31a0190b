"""From the occupancy of nodes to a picture of it: which to show, grouped and coloured how."""

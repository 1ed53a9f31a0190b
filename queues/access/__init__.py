"""Who a person is on a cluster, what they may see and use there, and acting as them."""

"""The studies of Weller and Jebara's paper."""

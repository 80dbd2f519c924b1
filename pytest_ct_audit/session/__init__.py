"""All that knows pytest: collection, items, lanes, permits and gate rows."""

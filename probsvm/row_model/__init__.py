"""The distribution g of the rows of a raw table, learned one column at a time."""

"""Each gives every hidden cell its quantiles."""

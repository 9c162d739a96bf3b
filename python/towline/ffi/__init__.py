"""The values that cross between Python and the client library."""

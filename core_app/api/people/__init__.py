"""People in the API. Staff read them, and sysadmins add and change them."""

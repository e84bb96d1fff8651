"""The sync of people and members from the LDAP directory: docs/sysadmins/ldap.md."""

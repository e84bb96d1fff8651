"""A throw-away OpenLDAP server on loopback, with StartTLS on `url` and TLS on `tls_url`.

Its schema also has the attributes that the portal reads in FreeIPA and Active Directory.
"""

import socket
from contextlib import suppress

import ldap
import ldap.modlist
from ldap.controls.simple import ManageDSAITControl

from tests.support.needs import need_program

from .processes import HOST, Server, free_port
from .tls import self_signed

BASE = "dc=example,dc=org"
PEOPLE, GROUPS = f"ou=people,{BASE}", f"ou=groups,{BASE}"
SIZE_LIMIT = 5
# The first may page past the size limit, the second may not, and the third reads no address.
READER, LIMITED, BLINKERED = (f"cn={name},{BASE}" for name in ("reader", "limited", "blinkered"))
READER_PASSWORD = "$reads the directory"
PASSWORD = "in the directory ñ"

TEXT = "EQUALITY caseIgnoreMatch SYNTAX 1.3.6.1.4.1.1466.115.121.1.15"
CONFIGURATION = f"""
include /etc/ldap/schema/core.schema
include /etc/ldap/schema/cosine.schema
include /etc/ldap/schema/nis.schema
include /etc/ldap/schema/inetorgperson.schema
attributetype (1.1.1.1 NAME 'ipaUniqueID' {TEXT})
attributetype (1.1.1.2 NAME 'nsAccountLock' {TEXT})
attributetype (1.1.1.3 NAME 'sAMAccountName' {TEXT})
attributetype (1.1.1.4 NAME 'userAccountControl' {TEXT})
attributetype (1.1.1.5 NAME 'objectGUID' SYNTAX 1.3.6.1.4.1.1466.115.121.1.40)
objectclass (1.1.2.1 NAME 'user' SUP top STRUCTURAL)
objectclass (1.1.2.2 NAME 'computer' SUP user STRUCTURAL)
objectclass (1.1.2.3 NAME 'group' SUP top STRUCTURAL)
modulepath /usr/lib/ldap
moduleload back_mdb
moduleload ppolicy
TLSCertificateFile ca.pem
TLSCertificateKeyFile key.pem
# As in Active Directory, a name with an empty password binds, as nobody.
allow bind_anon_dn
database mdb
directory .
dbnosync
suffix {BASE}
rootdn cn=admin,{BASE}
rootpw admin
limits dn.exact={LIMITED} size={SIZE_LIMIT}
limits users size={SIZE_LIMIT} size.prtotal=unlimited
access to attrs=userPassword by * auth
access to attrs=mail by dn.exact={BLINKERED} none by users read
access to * by users read by * auth
"""


class Slapd(Server):
    def prepare(self):
        self.tls_port = free_port()
        self.url, self.tls_url = f"ldap://{HOST}:{self.port}", f"ldaps://{HOST}:{self.tls_port}"
        _context, self.ca_file = self_signed(self.folder)
        (self.folder / "key.pem").chmod(0o644)
        (self.folder / "slapd.conf").write_text(CONFIGURATION)

    def command(self):
        program = need_program("slapd", "/usr/sbin/slapd")
        return [program, "-d", "none", "-f", "slapd.conf", "-h", f"{self.url} {self.tls_url}"]

    def answers(self):
        with suppress(OSError), socket.create_connection((HOST, self.port)):
            self.admin = ldap.initialize(self.url)
            self.admin.set_option(ldap.OPT_REFERRALS, 0)
            # So that a referral is an entry like any other.
            self.admin.set_option(ldap.OPT_SERVER_CONTROLS, [ManageDSAITControl()])
            self.admin.simple_bind_s(f"cn=admin,{BASE}", "admin")
            return True

    def reset(self):
        """Leave only the readers, and the empty folders of people and groups."""
        self.start()
        with suppress(ldap.NO_SUCH_OBJECT):
            found = [dn for dn, _values in self.admin.search_s(BASE, ldap.SCOPE_SUBTREE)]
            for dn in sorted(found, key=len, reverse=True):
                self.delete(dn)
        self.add(BASE, "organization", o="Example", dc="example")
        self.add(PEOPLE, "organizationalUnit")
        self.add(GROUPS, "organizationalUnit")
        for dn in (READER, LIMITED, BLINKERED):
            self.add(dn, "person", sn="Reader", userPassword=READER_PASSWORD)

    def add(self, dn, *classes, **values):
        values["objectClass"] = [*classes, "extensibleObject"]
        encoded = {name: _encoded(value) for name, value in values.items()}
        self.admin.add_s(dn, ldap.modlist.addModlist(encoded))
        return dn

    def change(self, dn, **values):
        changes = [(ldap.MOD_REPLACE, name, _encoded(value)) for name, value in values.items()]
        self.admin.modify_s(dn, changes)

    def delete(self, dn):
        self.admin.delete_s(dn)

    def person(self, name, **values):
        usual = {"cn": f"{name.title()} Soto", "sn": "Soto", "mail": f"{name}@example.org"}
        usual |= {"uidNumber": "2000", "gidNumber": "2000", "homeDirectory": "/home"}
        values = usual | {"userPassword": PASSWORD} | values
        return self.add(dn_of(name), "inetOrgPerson", "posixAccount", **values)

    def people(self, count):
        names = [f"p{number:02}" for number in range(count)]
        for name in names:
            self.person(name)
        return names

    def rename(self, name, new):
        self.admin.rename_s(dn_of(name), f"uid={new}")

    def group(self, name, members):
        """Create or replace a posixGroup."""
        with suppress(ldap.NO_SUCH_OBJECT):
            self.delete(f"cn={name},{GROUPS}")
        return self.add(f"cn={name},{GROUPS}", "posixGroup", gidNumber="1", memberUid=members)


def dn_of(name):
    return f"uid={name},{PEOPLE}"


def _encoded(value):
    values = value if isinstance(value, list) else [value]
    return [each if isinstance(each, bytes) else each.encode() for each in values]

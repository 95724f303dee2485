"""A throwaway authority, with a certificate for a server on loopback and one for a client."""

from .machine import sh


def make_certificates(directory):
    directory.mkdir()

    def issue(subject, certificate, key, *extensions, signed=True):
        sh(
            *("openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes"),
            *("-days", "2", "-subj", f"/CN={subject}", "-out", certificate, "-keyout", key),
            *(("-CA", "ca.pem", "-CAkey", "ca-key.pem", "-addext", "basicConstraints=CA:FALSE") if signed else ()),
            *(word for extension in extensions for word in ("-addext", extension)),
            cwd=directory,
        )

    issue("test authority", "ca.pem", "ca-key.pem", "keyUsage=keyCertSign", signed=False)
    issue("server", "server.pem", "server-key.pem", "subjectAltName=IP:127.0.0.1", "extendedKeyUsage=serverAuth")
    issue("client", "cert.pem", "key.pem", "extendedKeyUsage=clientAuth")
    return directory

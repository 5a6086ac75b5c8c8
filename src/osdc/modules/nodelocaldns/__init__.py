"""NodeLocal DNSCache: a DNS cache on every node, in front of CoreDNS."""

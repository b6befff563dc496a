"""BOINC's messages, records and signatures. Nothing here touches a file or a socket."""

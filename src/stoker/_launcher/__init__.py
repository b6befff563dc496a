"""The program that runs a batch's command under a BOINC client. Standard library only: see `bundle`."""

"""The BOINC client: a shell around the core that talks to projects, runs their apps and answers BOINC's tools."""

"""The submitter's side of a project: signs and sends batches, and collects their outputs."""

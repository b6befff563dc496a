// A project's dashboard: its pages, and what each loads.

import { get } from "./api.js";
import { start } from "./app.js";
import { batchPage, overviewPage } from "./project-batches.js";
import { failuresPage } from "./project-failures.js";
import { hostPage, hostsPage } from "./project-hosts.js";
import { jobPage } from "./project-jobs.js";

const from = (name) => (params) => get(`api/${name}`, params);

start({
  heading: (data) => data.project,
  tokenHelp:
    "On the server, `stoker dashboard --dir PROJECT` prints a link that signs you in. " +
    "A token from `stoker token create --dir PROJECT` also outlasts a restart.",
  pages: [
    { path: "", label: "Batches", load: from("overview"), view: overviewPage },
    { path: "batch", under: "", load: from("batch"), view: batchPage },
    { path: "job", under: "", load: from("job"), view: jobPage },
    { path: "failures", label: "Failures", load: from("failures"), view: failuresPage },
    { path: "hosts", label: "Hosts", load: from("hosts"), view: hostsPage },
    { path: "host", under: "hosts", load: from("host"), view: hostPage },
  ],
});

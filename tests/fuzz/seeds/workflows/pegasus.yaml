0pegasus: "5.0"
name: w
profiles: {env: {A: b}, dagman: {RETRY: 2}}
replicaCatalog:
  replicas:
  - {lfn: 'in(.*)', regex: true, pfns: [{site: local, pfn: "file:///data/[1]"}]}
transformationCatalog:
  transformations:
  - name: t
    namespace: n
    version: "1"
    requires: [u]
    sites: [{name: local, pfn: inner, type: stageable, container: c}]
jobs:
- type: job
  id: a
  name: t
  namespace: n
  version: "1"
  arguments: [-i, "'x y'", "${PATH}"]
  stdout: out
  profiles:
    pegasus: {runtime: 1.5, cores: 2, memory: 2 GB, gpus: 0}
    globus: {maxwalltime: "01:00:00"}
  uses:
  - {lfn: in1, type: input, size: 10, optional: true}
  - {lfn: out, type: output, stageOut: false}
- {id: b, type: pegasusWorkflow, file: inner, uses: [{lfn: replicas.yml, type: input, forPlanning: true}]}
jobDependencies:
- {id: a, children: [b]}
%%
pegasus: 5.0
jobs: [{id: c, name: u, profiles: {pegasus: {runtime: 2}}}]
%%

%%

%%
transformations: [{name: u, sites: [{name: pool, pfn: /bin/true}]}]
%%
replicas: [{lfn: f, pfns: [{site: local, pfn: /f}]}]

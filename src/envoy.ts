export { type Descriptor, EnvoyConfig, type Match } from "./config/envoy/config.ts";
export { RulesError } from "./rules/schema/errors.ts";

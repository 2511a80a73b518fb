import type { IconName } from "../../ui/icons";

/** In the order of their tabs, and of the digits that go to them. */
export const VIEWS: { name: string; title: string; icon: IconName }[] = [
  { name: "cluster", title: "Cluster", icon: "map" },
  { name: "timeline", title: "Timeline", icon: "timeline" },
  { name: "jobs", title: "Jobs", icon: "jobs" },
  { name: "queues", title: "Queues", icon: "queues" },
  { name: "pools", title: "Pools", icon: "pools" },
];

import type { JSX } from "preact";
import { useEffect, useErrorBoundary } from "preact/hooks";
import { token } from "../api/token";
import type { Server } from "../api/types";
import { followCluster } from "../live/cluster";
import { outage, server } from "../live/connection";
import { followQueues } from "../live/queues";
import { Card, Empty } from "../ui/widgets";
import { ClusterView } from "./cluster/view";
import { JobView } from "./job/view";
import { JobsView } from "./jobs/view";
import { Awaited } from "./parts/answers";
import { PoolsView } from "./pools/view";
import { QueuesView } from "./queues/view";
import { href, route } from "./route";
import { Banners, TopBar } from "./shell/bar";
import { Login } from "./shell/login";
import { Offer } from "./shell/offer";
import { VIEWS } from "./shell/views";
import { TimelineView } from "./timeline/view";

function View({ caller }: { caller: Server }): JSX.Element {
  const { view, subject } = route.value;
  const [fault] = useErrorBoundary();
  if (fault) {
    return (
      <Card>
        <Empty icon="alert" title="This view has failed">
          {String(fault)}. The others may still work.
        </Empty>
      </Card>
    );
  }
  if (view === "jobs" && /^\d+(_\d+)?$/.test(subject)) {
    return <JobView caller={caller} name={subject} />;
  }
  switch (subject ? "" : view) {
    case "cluster":
      return <ClusterView caller={caller} />;
    case "timeline":
      return <TimelineView caller={caller} />;
    case "jobs":
      return <JobsView caller={caller} />;
    case "queues":
      return <QueuesView />;
    case "pools":
      return <PoolsView />;
    default:
      return (
        <Card>
          <Empty icon="search" title="There is no such page">
            Check the link, or go to <a href={href("cluster")}>the cluster</a>.
          </Empty>
        </Card>
      );
  }
}

function SignedIn(): JSX.Element {
  const { view, subject } = route.value;
  const caller = server.value;
  const isPicture = view === "cluster" || view === "timeline";
  const showsNodes = isPicture || view === "pools";
  useEffect(followQueues, []);
  useEffect(() => (showsNodes ? followCluster() : undefined), [showsNodes]);
  useEffect(() => {
    const title = subject ? `Job ${subject}` : VIEWS.find(({ name }) => name === view)?.title;
    document.title = title ? `${title} · Berth` : "Berth";
    scrollTo(0, 0);
  }, [view, subject]);
  return (
    <div class="shell">
      <header>
        <TopBar />
        <Banners />
        <Offer />
      </header>
      <main key={`${view}/${subject}`} class={isPicture ? "fitted" : ""}>
        {caller ? <View caller={caller} /> : <Awaited answer={{ error: outage.value }} />}
      </main>
    </div>
  );
}

export function App(): JSX.Element {
  // The key keeps one caller's data from the next.
  return token.value ? <SignedIn key={token.value} /> : <Login />;
}

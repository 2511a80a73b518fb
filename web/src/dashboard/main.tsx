import "../styles/base.css";
import "../styles/widgets.css";
import "../styles/controls.css";
import "../styles/charts.css";
import "../styles/shell.css";
import "../styles/views.css";
import "../styles/job.css";
import { render } from "preact";
import { connect } from "../live/connection";
import { App } from "./app";
import { followLocation } from "./route";

followLocation();
connect();
render(<App />, document.body);

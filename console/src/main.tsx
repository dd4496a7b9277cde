import "./ui/base.css";
import "./ui/controls.css";
import "./ui/layout.css";
import { render } from "preact";
import { App } from "./shell/app";

render(<App />, document.getElementById("console") ?? document.body);

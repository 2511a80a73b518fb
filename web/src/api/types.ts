// The API's messages. `npm run types` derives them from its OpenAPI description.

export type * from "../../generated/api";

import { authorization, lacksKey } from "./api.js";

if (await lacksKey()) {
  location.replace("/");
} else {
  SwaggerUIBundle({
    url: "/openapi.json",
    dom_id: "#docs",
    validatorUrl: null,
    requestInterceptor: (request) => {
      request.headers = { ...authorization(), ...request.headers };
      return request;
    },
  });
}

// What build.js makes of imports that are not code.

declare module "*.css";
declare module "*.svg" {
  const dataUrl: string;
  export default dataUrl;
}
